# Posts each call that waits to a chat's incoming webhook, with a link to it on the dev console's page.
# The body is one that Slack and Mattermost take.
#
#   cameleer run examples/chat-approvals.camel.yaml --console --prop chat.webhook=https://...

- from:
    uri: ai-tool:close_account
    parameters:
      description: Close a customer's account
      parameter.accountId: string
      parameter.accountId.required: true
      destructiveHint: true
      approvalEndpoint: direct:chat
    steps:
      - setBody:
          simple: "Closed ${header.accountId}"

- from:
    uri: direct:chat
    steps:
      - setHeader:
          name: Content-Type
          constant: application/json
      # A chat renders links and mentions, so nothing that the caller wrote goes into it. The page shows the arguments.
      - setBody:
          simple: '{"text": "A call of ${header.CamelAiToolName} waits for approval: ${header.CamelAiToolApprovalUrl}"}'
      - to: "{{chat.webhook}}?httpMethod=POST"
