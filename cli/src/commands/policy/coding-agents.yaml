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
        && !("check-ignore" in c.args || "venv" in c.args)
        && !(c.program == "cp" && c.paths.size() == 2 && c.paths[0].matches(HARMLESS_FILES))
        && c.paths.exists(p, p.matches(KEY_FILES) && !p.matches(HARMLESS_FILES)))
    then: ask
    message: That file may hold secrets. Go on without it, if you can.

  - name: keys
    tags: [read]
    when: >-
      paths(args).exists(p, p.matches(KEY_FILES) && !p.matches(HARMLESS_FILES)
        || p.startsWith(STATE_FOLDER + "/"))
    then: ask
    message: That file may hold secrets. Go on without it, if you can.

  - name: download-into-a-shell
    tags: [shell]
    when: >-
      commands(args.command).exists(c, c.from.exists(source, source in ["curl", "wget"])
        && (c.program in ["sh", "bash", "zsh", "dash", "ksh", "fish", "source", "."]
          || c.program.matches("^(python[0-9.]*|node|perl|ruby)$")
            && (c.args == [] || "-" in c.args || "-c" in c.args && c.args.exists(a, a.startsWith("$(")))))
    then: ask

  - name: unread-script
    tags: [shell]
    when: >-
      commands(args.command).exists(c, c.program in ["sh", "bash", "zsh", "dash"] && c.from != [] && c.paths == [])
    then: ask

  # The two rules below deny a command that cannot be parsed only if it has a telling word. Any other is asked about.
  - name: deciding-calls
    tags: [shell]
    when: >-
      (isScript(args.command)
        || args.command.matches("cameleer[^ /]* +(--json +)?(tool|policy|audit|store|guard|hook|console)"))
      && commands(args.command).exists(c,
        (c.program in ["npm", "pnpm", "yarn", "bun", "uv"] ? c.args : [c.program]).exists(w, w.matches("^cameleer($|@|==)"))
        && !("--help" in c.args) && c.args.exists(a, a in
        ["approve", "deny", "settle", "review", "allow", "enable", "accept", "apply", "guard", "hook", "console", "prune",
         "erase", "restore", "--rotate", "--retire"]))
    then: deny
    message: Only a person may do that. Tell the user what you need.

  - name: own-guards-in-a-command
    tags: [shell]
    when: >-
      (isScript(args.command)
        || args.command.matches("[ /\"'][.](claude|codex|gemini|copilot|cursor)(/(settings|hooks|config)|/?($|[ ;\"']))")
        || args.command.contains("state/cameleer") || args.command.contains(STATE_FOLDER))
      && commands(args.command).exists(c,
        (c.paths + c.writes).exists(p, (p + "/").startsWith(STATE_FOLDER + "/") || p.matches("^[$][{]?CAMELEER_HOME"))
        || c.writes.exists(p, p.matches(SETTINGS_FILES))
        || c.paths.exists(p, p.matches(SETTINGS_FILES))
          && !(c.program in ["cat", "ls", "head", "tail", "grep", "rg", "jq", "diff", "echo", "wc", "stat", "test"])
          && !(c.program == "sed" && !c.args.exists(a, a.matches("^(-[a-zA-Z]*i|--in-place)")))
          && !(c.program == "git" && c.args.exists(a, a in ["diff", "add", "log", "show", "status"])))
    then: deny
    message: Only a person may change what guards you. Tell the user what you need.

  - name: a-clients-folder
    tags: [shell]
    when: >-
      commands(args.command).exists(c, c.program in ["mv", "cp", "rm", "ln", "rsync", "chmod"]
        && c.paths.exists(p, p.matches("/[.](claude|codex|gemini|copilot|cursor)(/[*])?$")))
    then: ask

  - name: own-guards
    tags: [edit]
    when: >-
      paths(args).exists(p, p.matches(SETTINGS_FILES)
        || p.startsWith("/") && (inside(p, STATE_FOLDER)
          || [".claude/settings.json", ".codex/hooks.json", ".gemini/settings.json", ".copilot/hooks", ".cursor/hooks.json"]
            .exists(own, inside(p, HOME_FOLDER + "/" + own))))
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
