"""From runs to findings, statuses and the attempts still needed. Only `loading` touches the database."""
