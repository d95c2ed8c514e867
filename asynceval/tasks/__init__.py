"""The benchmarks, and the table reader that they share."""

from asynceval.tasks.base import Dataset, Task
from asynceval.tasks.catalogue import absolute_task, load_task, task_class, task_file, task_names

__all__ = ["Dataset", "Task", "absolute_task", "load_task", "task_class", "task_file", "task_names"]
