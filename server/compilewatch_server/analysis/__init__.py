"""Pure functions from runs to statuses, differences and the attempts still needed. No database."""
