# Our best recipe for the paper's task, with its reward, its 3 agents and its 78 numbers.
# Every setting has its default; docs/settings.md lists them.
