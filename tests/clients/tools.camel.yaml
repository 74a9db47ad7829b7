- from:
    uri: ai-tool:weather
    parameters:
      description: The forecast for a city
      parameter.city: string
      readOnlyHint: true
    steps:
      - setBody: {simple: "${header.city}: 21 degrees"}

- from:
    uri: ai-tool:subscribe
    parameters:
      description: Add the user to a mailing list
      destructiveHint: true
    steps:
      - setHeader:
          name: CamelAiToolElicitSchema
          constant: {type: object, properties: {list: {type: string}}, required: [list]}
      - setBody: {constant: "Which list?"}
      - to: ai-tool:current?operation=elicit
      - setBody: {simple: "Joined ${body[list]}"}
