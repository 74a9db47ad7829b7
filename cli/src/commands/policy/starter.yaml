# One policy for all tools. The order does not matter: deny beats ask, which beats allow.
# `cameleer policy explain TOOL --args '{...}'` shows what it makes of a call.

# To see what it would do before it does it:
# mode: watch

labels:
  # Tools that return what strangers have written. Add your own: any tool without a label is trusted.
  untrusted: ["*fetch*", "*web*", "*browser*", "*scrape*", "*mail*", "*inbox*", "*message*", "*issue*", "*comment*"]

rules:
  - name: outside-content
    when: tool.writes && cameFrom(args, "untrusted")
    then: ask

  # But for the files that set an agent's guards, or that run by themselves.
  - name: edit-this-project
    tools: ["*write_file", "*edit_file"]
    when: >-
      inside(args.path, PROJECT_FOLDER)
      && !inside(args.path, POLICY_FILE)
      && !inside(args.path, PROJECT_FOLDER + "/.git")
      && !args.path.matches("(^|/)[.](git|env|mcp|claude|cursor|vscode|codex|gemini|zed)")
      && !args.path.matches("[.]camel[.]ya?ml$|(^|/)application[^/]*[.]properties$")
    then: allow

  - name: keys
    tools: ["*read*file*"]
    when: string(args).matches("[.](ssh|aws|gnupg|kube|netrc|npmrc|env)\\b")
    then: ask
    message: That file may hold secrets. Go on without it, if you can.

  # More to adapt:
  #
  # - name: small-refunds
  #   tools: [refund]
  #   when: args.amount < 100
  #   then: allow
  # - name: daily-refunds
  #   tools: [refund]
  #   budget: {sum: args.amount, max: 500, window: 24h}
  #   then: ask
