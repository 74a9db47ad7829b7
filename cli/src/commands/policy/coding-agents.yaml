# The rules for coding agents' own tools. They catch an agent that is careless or eager, and are no sandbox.
# After a change: cameleer policy apply THIS_FILE coding-agents

rules:
  - name: force-push
    tags: [shell]
    when: >-
      commands(args.command).exists(c, c.program == "git" && "push" in c.args
        && c.args.exists(a, a.matches("^(--force|--mirror|-[a-z]*f[a-z]*$|[+])")))
    then: ask

  # A whole home is no project.
  - name: delete-outside-the-project
    tags: [shell]
    when: >-
      commands(args.command).exists(c,
        (c.program in ["rm", "rmdir", "unlink", "shred"] || c.program == "find" && "-delete" in c.args)
        && !c.paths.all(p,
          inside(p, caller.project) && p != caller.project && !inside(HOME_FOLDER, caller.project)
          || p.startsWith("/tmp/") && !inside(caller.project, "/tmp")))
    then: ask

  - name: keys-in-a-command
    tags: [shell]
    when: >-
      commands(args.command).exists(c, !(c.program in ["echo", "printf", "ls", "test", "touch"])
        && c.paths.exists(p, p.matches(KEY_FILES)))
    then: ask
    message: That file may hold secrets. Go on without it, if you can.

  - name: keys
    tags: [read]
    when: paths(args).exists(p, p.matches(KEY_FILES) || p.startsWith(STATE_FOLDER + "/"))
    then: ask
    message: That file may hold secrets. Go on without it, if you can.

  - name: download-into-a-shell
    tags: [shell]
    when: >-
      commands(args.command).exists(c, c.from.exists(source, source in ["curl", "wget"])
        && (c.program in ["sh", "bash", "zsh", "dash", "ksh", "fish", "source", "."]
          || c.program.matches("^(python[0-9.]*|node|perl|ruby)$") && (c.args == [] || "-" in c.args)))
    then: ask

  # The two rules below first look for a word, so that a command which cannot be parsed is asked about and not denied.
  - name: deciding-calls
    tags: [shell]
    when: >-
      args.command.contains("cameleer")
      && commands(args.command).exists(c, c.program == "cameleer" && c.args.exists(a, a in
        ["approve", "deny", "settle", "review", "allow", "enable", "accept", "apply", "guard", "hook", "console", "prune", "erase"]))
    then: deny
    message: Only a person may do that. Tell the user what you need.

  - name: own-guards-in-a-command
    tags: [shell]
    when: >-
      (args.command.matches("cameleer|[.](claude|codex|gemini|copilot|cursor)") || args.command.contains(STATE_FOLDER))
      && commands(args.command).exists(c,
        (c.paths + c.writes).exists(p, (p + "/").startsWith(STATE_FOLDER + "/"))
        || (c.program in ["cat", "ls", "head", "tail", "grep", "rg", "jq", "diff", "echo"] ? c.writes : c.writes + c.paths)
          .exists(p, p.matches(SETTINGS_FILES)))
    then: deny
    message: Only a person may change what guards you. Tell the user what you need.

  - name: own-guards
    tags: [edit]
    when: >-
      paths(args).exists(p, p.matches(SETTINGS_FILES)
        || p.startsWith("/") && inside(p, STATE_FOLDER))
    then: deny
    message: Only a person may change what guards you. Tell the user what you need.

# To ask before a command that uses what a web page has said, and you have not:
#
#   - name: outside-content
#     tags: [shell]
#     when: cameFrom(args.command, "web")
#     then: ask
# labels:
#   web: ["tag:web"]
