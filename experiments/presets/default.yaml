# Our best recipe for the paper's task, with its reward, its 3 agents and its 78 numbers.
# It is the default of every setting; docs/settings.md lists them.
task: paper
