# Each route that starts from `ai-tool:` is a tool. Its arguments arrive as headers,
# and the body at its end is the result.

- route:
    from:
      uri: ai-tool:lookup
      parameters:
        description: Look up an order
        tags: orders
        parameter.orderId: string
        parameter.orderId.required: true
        readOnlyHint: true
      steps:
        # To ask a service instead:
        # - toD: "{{orders.url}}/orders/${header.orderId}"
        - setBody:
            simple: '{"orderId": "${header.orderId}", "status": "delivered", "total": 42.5}'

- route:
    from:
      uri: ai-tool:refund
      parameters:
        description: Refund part or all of an order
        tags: orders
        version: 2
        parameter.orderId: string
        parameter.orderId.required: true
        parameter.amount: number
        parameter.amount.required: true
        # Each call waits until someone runs `cameleer tool approve`, and then runs once.
        destructiveHint: true
        approvalEndpoint: log:approvals
      steps:
        # To pay through a service instead:
        # - toD: "{{payments.url}}/orders/${header.orderId}/refund?amount=${header.amount}&httpMethod=POST"
        - log: "paying back ${header.amount} on ${header.orderId}"
        - setBody:
            simple: "Refunded ${header.amount} on order ${header.orderId}"
