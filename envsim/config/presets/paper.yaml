# The task of the PoPT paper: a small box that slides without friction and does not turn.
# It is the default of every setting; docs/settings.md lists them.
{}
