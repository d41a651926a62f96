"""The panels and labels that the charts of several analyses share."""
