# The manifest of the Slack app through which people approve calls. docs/guides/approvals.md says how to install it.
display_information:
  name: Cameleer
  description: Asks a person before an agent's call runs
features:
  bot_user:
    display_name: Cameleer
oauth_config:
  scopes:
    bot: [chat:write]
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  token_rotation_enabled: false
