openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: http://localhost:8000
security:
  - key: []
paths:
  /orders:
    get:
      operationId: listOrders
      summary: List orders
      tags: [orders]
      parameters:
        - {name: status, in: query, schema: {type: array, items: {type: string, enum: [open, paid]}}}
        - {name: limit, in: query, schema: {type: integer, maximum: 100}}
      responses: {"200": {description: The orders}}
  /orders/{orderId}:
    parameters:
      - {name: orderId, in: path, required: true, schema: {type: string}}
    get:
      operationId: getOrder
      summary: Look up one order
      tags: [orders]
      responses: {"200": {description: The order}}
    delete:
      operationId: deleteOrder
      summary: Delete an order for good
      tags: [orders]
      responses: {"204": {description: It is gone}}
  /refunds:
    post:
      operationId: createRefund
      summary: Pay money back
      tags: [money]
      parameters:
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Refund"}
      responses: {"201": {description: The refund}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Api-Key}
  schemas:
    Refund:
      type: object
      required: [id, orderId, amount]
      properties:
        id: {type: string, readOnly: true}
        orderId: {type: string}
        amount: {type: number}
        note: {type: string, nullable: true}
