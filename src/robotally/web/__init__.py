"""What the station's and the explorer's HTTP servers share: access rules and start-up."""
