"""What is to be run and who runs it: the planner, the ledger of the tasks that are out, and the carriers."""
