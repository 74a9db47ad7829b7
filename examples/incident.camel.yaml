# The integration that docs/guides/runbook.md practises on. It needs no other service.

- from:
    uri: ai-tool:lookup
    parameters:
      description: Look up an order
      parameter.orderId: string
      readOnlyHint: true
    steps:
      - setBody:
          simple: '{"orderId": "${header.orderId}", "status": "delivered"}'

- from:
    uri: ai-tool:refund
    parameters:
      description: Refund an order. Above 100, a person must agree
      tags: payments
      parameter.orderId: string
      parameter.amount: number
      approval: "${header.amount} > 100"
    steps:
      - setBody:
          simple: "Refunded ${header.amount} on order ${header.orderId}"

- from:
    uri: ai-tool:payout
    parameters:
      description: Pay a seller's balance out. The bank is slow
      tags: payments
      parameter.sellerId: string
      timeout: 10m
    steps:
      - delay:
          constant: 300000
      - setBody:
          simple: "Paid ${header.sellerId}"
