"""The benchmarks that are declared in TOML. A module of the same name holds what is particular to one."""
