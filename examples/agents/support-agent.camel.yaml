# A support agent with two tools. `cameleer test examples/agents` runs it from a recording, with no model.
#
# To talk to it, set OPENAI_API_KEY, or choose another model with --prop agent.model=..., and:
#   cameleer run examples/agents/support-agent.camel.yaml --background
#   curl -H 'Content-Type: text/plain' -d 'My order A1 arrived broken.' 127.0.0.1:8080/support/case-1

- from:
    uri: platform-http:/support/{case}?httpMethodRestrict=POST
    steps:
      - setHeader:
          name: CamelAiConversationId
          simple: "${header.case}"
      - to: direct:support

- from:
    uri: direct:support
    steps:
      - agent:
          model: "{{agent.model:openai:chat-completion?model=gpt-5.4-mini}}"
          systemMessage: You help a shop's customers. Check an order before you pay anything back.
          tools: support
          maxTurns: 6
          deadline: 90s
          # The conversation is kept in the store, so it outlasts a wait for approval and a restart.
          memory: memory
          onApproval: log:approvals
          replay: "{{agent.replay:}}"

- from:
    uri: ai-tool:lookup
    parameters:
      description: Look up an order
      tags: support
      parameter.orderId: string
      parameter.orderId.required: true
      readOnlyHint: true
    steps:
      - setBody:
          simple: '{"orderId": "${header.orderId}", "status": "damaged in transit", "total": 42.5}'

- from:
    uri: ai-tool:refund
    parameters:
      description: Pay an order back in full
      tags: support
      parameter.orderId: string
      parameter.orderId.required: true
      destructiveHint: true
    steps:
      - to: "{{payments.endpoint:log:payments}}"
      - setBody:
          simple: "Refunded order ${header.orderId}"
