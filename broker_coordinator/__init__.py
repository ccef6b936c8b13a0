"""The gateway: roster, cycle, store, enrolment and dashboard."""
