"""The fault campaign: real `asynceval` processes against the simulator, judged by the simulator's ledger."""
