- test:
    name: the agent's refund waits for a person, and is paid once
    routes: [support-agent.camel.yaml]
    properties:
      agent.replay: file:refund.jsonl
      payments.endpoint: mock:payments
    steps:
      - send:
          to: direct:support
          body: Order A1 came with a cracked screen.
          headers: {CamelAiConversationId: case-1}
        expect:
          headers: {CamelAiAgentStopReason: approval-required, CamelAiAgentToolCalls: 2}
          mocks: {"mock:payments": 0}
      - approve: {tool: refund, by: on-call}
        expect: {status: completed, mocks: {"mock:payments": 1}}
      - send:
          to: direct:support
          body: Any news?
          headers: {CamelAiConversationId: case-1}
        expect:
          bodyContains: on its way back to you
          mocks: {"mock:payments": 1}

- test:
    name: a retried refund is paid once, and a denied one is not paid
    routes: [support-agent.camel.yaml]
    properties:
      payments.endpoint: mock:payments
    steps:
      - callTool: {name: refund, arguments: {orderId: B7}, callId: ticket-9, approvedBy: on-call}
      - callTool: {name: refund, arguments: {orderId: B7}, callId: ticket-9, approvedBy: on-call}
        expect: {duplicate: true, body: Refunded order B7}
      - callTool: {name: refund, arguments: {orderId: C3}}
        expect: {status: approval-required}
      - deny: {tool: refund, by: on-call, reason: it was delivered whole}
        expect: {status: denied, mocks: {"mock:payments": 1}}
