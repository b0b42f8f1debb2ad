"""The list of tasks, and what starts from it: new tasks, exports, bulk actions and the uncertain queue."""
