# A shop on SQLite: a lookup, a refund that waits for approval, and the step that undoes one.

# A timer that fires once and at once runs before the first call is served.
- route:
    id: setup
    from:
      uri: timer:setup?repeatCount=1&delay=0
      steps:
        - to: sql:classpath:schema.sql

- route:
    id: lookup
    from:
      uri: ai-tool:lookup
      parameters:
        description: Look up an order. Amounts are in cents.
        tags: shop
        parameter.orderId: string
        parameter.orderId.required: true
        readOnlyHint: true
        redact: email
      steps:
        - to:
            uri: sql:select id, email, total, refunded from orders where id = :#orderId
            parameters:
              outputType: SelectOne
        - filter:
            simple: "${body} == null"
            steps:
              - setHeader: {name: CamelAiToolIsError, constant: true}
              - setBody: {simple: "There is no order ${header.orderId}."}

- route:
    id: refund
    from:
      uri: ai-tool:refund
      parameters:
        description: Refund part or all of an order
        tags: shop
        argSchema:
          properties:
            orderId: {type: string}
            cents: {type: integer, minimum: 1}
          required: [orderId, cents]
        destructiveHint: true
        approvalEndpoint: log:approvals
        compensation: direct:undo-refund
      steps:
        - to: sql:update orders set refunded = refunded + :#cents where id = :#orderId and refunded + :#cents <= total
        - choice:
            when:
              - simple: "${header.CamelSqlUpdateCount} == 1"
                steps:
                  - setBody: {simple: "Refunded ${header.cents} cents on order ${header.orderId}."}
            otherwise:
              steps:
                # The model reads this word for word, and can act on it.
                - setHeader: {name: CamelAiToolIsError, constant: true}
                - setBody: {simple: "Order ${header.orderId} does not exist, or has less than ${header.cents} cents left."}

# `cameleer tool compensate CONVERSATION` runs this with the arguments of each refund.
- route:
    id: undo-refund
    from:
      uri: direct:undo-refund
      steps:
        - to: sql:update orders set refunded = refunded - :#cents where id = :#orderId
