# The collection ships inside the wheel, and is not published to Galaxy.
skip_list:
  - galaxy[no-changelog]
  - galaxy[no-repository]
# These files stay exactly as an earlier release stored them.
exclude_paths:
  - tests/fixtures/format1/
