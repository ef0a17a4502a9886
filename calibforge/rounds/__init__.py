"""The round manager: a pure fold from events to state, and from state to the work still owed."""
