"""Random kills of the server, the page and the network, with a real browser and real processes."""

import random
from collections import Counter
from contextlib import closing

import pytest
from support.station import PolicyScript, ServerProcess, build_test_plan, wait_until
from support.station_browser import wait_for_saved_taps

from robotally.station.planning import save_plan
from robotally.station.study import open_study

FAULT_COUNT = 50  # for each protocol
# Presses only while the operator can see that the run has time left, so every press must count.
PRESS_BUTTON = """([id, code]) => {
  const get = (id) => document.getElementById(id);
  const isRunning = !get("run").hidden && get("run").querySelector(".code").textContent === code;
  if (!isRunning || get("clock").textContent < "0:03" || get(id).disabled) return false;
  if (id === "place" && get("place-label").textContent !== "Placed") return false;
  get(id).click();
  return true;
}"""


class FaultInjector:
    def __init__(self, directory, script, page, seed):
        self.directory, self.script, self.page = directory, script, page
        self.rng = random.Random(seed)
        self.server = ServerProcess(directory)
        self.expected_taps = {}  # by run code
        self.code = None
        page.goto(self.server.link)

    def close(self):
        self.server.stop_process()

    def press_buttons(self):
        for _ in range(self.rng.randint(1, 3)):
            self.page.wait_for_timeout(self.rng.uniform(0, 300))
            kind = self.rng.choice(["place", "place", "drop", "assist"])
            if self.page.evaluate(PRESS_BUTTON, [kind, self.code]):
                self.expected_taps[self.code].append(kind)

    def start_run(self):
        self.code = self.server.start_run()
        self.expected_taps[self.code] = []
        wait_until(self.script.find_live_policies)
        self.page.locator("#run .code", has_text=self.code).wait_for()

    def confirm_run(self):
        wait_for_saved_taps(self.page, self.server)
        wait_until(lambda: self.server.get_state()["robot"]["ready"])
        assert self.script.find_live_policies() == []
        count = self.expected_taps[self.code].count("place")
        fields = {"items_moved": count, "outcome": "failure"}
        assert self.server.send_request("confirm", self.code, **fields).status_code == 200

    def kill_server(self):
        is_ending = self.rng.random() < 0.3
        if is_ending:  # the kill then interrupts the stopping of the robot
            self.page.evaluate(PRESS_BUTTON, ["safety", self.code])
        self.server.stop_process(kill=True)
        self.press_buttons()
        self.server = ServerProcess(self.directory, port=self.server.port)

    def kill_page(self):
        context = self.page.context
        if self.rng.random() < 0.5:
            context.set_offline(True)
            self.press_buttons()
        self.page.close()
        context.set_offline(False)
        self.page = context.new_page()
        self.page.goto(self.server.link)
        self.page.locator("section:visible").wait_for()

    def kill_network(self):
        self.page.context.set_offline(True)
        for _ in range(self.rng.choice([1, 2, 16])):  # the longest outlasts the per-item timer
            self.press_buttons()
        self.page.context.set_offline(False)

    def inject_faults(self, fault_count):
        faults = [self.kill_server, self.kill_page, self.kill_network] * fault_count
        self.start_run()
        for inject_fault in self.rng.sample(faults[:fault_count], fault_count):
            if self.server.get_state()["phase"] == "review":
                self.confirm_run()
                self.start_run()
            self.press_buttons()
            inject_fault()
            wait_for_saved_taps(self.page, self.server)
            assert len(self.script.find_live_policies()) <= 1
        self.server.send_request("end", self.code, cause="finish")
        self.confirm_run()


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "seconds_per_item"), [("v1.0", 1), ("per-item", 5)])
def test_faults_lose_no_tap_and_leave_no_policy_running(
    open_page, directory, tmp_path, protocol, seconds_per_item
):
    with PolicyScript(tmp_path) as script:
        options = {"protocol": protocol, "seconds_per_item": seconds_per_item, "items": 40}
        save_plan(directory, build_test_plan(budget=1000, **options, **script.commands))
        with closing(FaultInjector(directory, script, open_page(), protocol)) as injector:
            injector.inject_faults(FAULT_COUNT)
    with open_study(directory) as study:
        runs = study.history.runs.values()
    actual_taps = {run.code: [tap.kind for tap in run.valid_taps] for run in runs}
    assert actual_taps == injector.expected_taps
    tap_count = sum(map(len, actual_taps.values()))
    assert tap_count >= FAULT_COUNT
    early_stop_count = sum(run.was_stopped_early for run in runs)
    print(f"{tap_count} taps, {Counter(run.end.cause for run in runs)}, {early_stop_count=}")
