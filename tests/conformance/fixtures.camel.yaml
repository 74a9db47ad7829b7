# The tools, resources and prompts that the official MCP conformance suite asks for.

- from:
    uri: ai-tool:test_simple_text
    parameters: &plain {description: A conformance fixture, readOnlyHint: true}
    steps:
      - setBody: {constant: This is a simple text response for testing.}

- from:
    uri: ai-tool:test_image_content
    parameters: *plain
    steps:
      - setHeader:
          name: CamelAiToolContent
          constant:
            - &image {type: image, mimeType: image/gif, data: R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=}

- from:
    uri: ai-tool:test_audio_content
    parameters: *plain
    steps:
      - setHeader:
          name: CamelAiToolContent
          constant: [{type: audio, mimeType: audio/wav, data: UklGRgQAAABXQVZF}]

- from:
    uri: ai-tool:test_embedded_resource
    parameters: *plain
    steps:
      - setHeader:
          name: CamelAiToolContent
          constant:
            - &resource {type: resource, resource: {uri: "test://embedded-resource", mimeType: text/plain, text: Embedded}}

- from:
    uri: ai-tool:test_multiple_content_types
    parameters: *plain
    steps:
      - setHeader:
          name: CamelAiToolContent
          constant: [{type: text, text: Several kinds}, *image, *resource]

- from:
    uri: ai-tool:test_error_handling
    parameters: *plain
    steps:
      - throwException: {message: It fails on purpose}

- from:
    uri: ai-tool:test_tool_with_progress
    parameters: *plain
    steps:
      - setHeader: {name: CamelAiToolProgressTotal, constant: 100}
      - split:
          constant: 0,50,100
          steps:
            - setHeader: {name: CamelAiToolProgress, simple: "${body}"}
            - to: ai-tool:current?operation=progress
            - delay: 20

- from:
    uri: ai-tool:test_tool_with_logging
    parameters: *plain
    steps: &logging
      - split:
          constant: started,working,done
          steps:
            - to: ai-tool:current?operation=log
            - delay: 20

- from: {uri: "ai-tool:test_logging_tool", parameters: *plain, steps: *logging}

- from:
    uri: ai-tool:test_sampling
    parameters: {<<: *plain, parameter.prompt: string}
    steps:
      - setBody: {header: prompt}
      - to: ai-tool:current?operation=sample
      - setBody: {simple: "LLM response: ${body}"}

- from:
    uri: ai-tool:test_input_required_result_sampling
    parameters: *plain
    steps: &sampling
      - setBody: {constant: Name a capital}
      - to: ai-tool:current?operation=sample&key=capital_question

- from: {uri: "ai-tool:test_missing_capability", parameters: *plain, steps: *sampling}

- from:
    uri: ai-tool:test_elicitation
    parameters: {<<: *plain, parameter.message: string}
    steps:
      - setBody: {header: message}
      - setHeader:
          name: CamelAiToolElicitSchema
          constant:
            type: object
            properties: {username: {type: string}, email: {type: string}}
            required: [username, email]
      - to: direct:ask

- from:
    uri: ai-tool:test_elicitation_sep1034_defaults
    parameters: *plain
    steps:
      - setHeader:
          name: CamelAiToolElicitSchema
          constant:
            type: object
            properties:
              name: {type: string, default: John Doe}
              age: {type: integer, default: 30}
              score: {type: number, default: 95.5}
              status: {type: string, enum: [active, inactive, pending], default: active}
              verified: {type: boolean, default: true}
      - to: direct:ask

- from:
    uri: ai-tool:test_elicitation_sep1330_enums
    parameters: *plain
    steps:
      - setHeader:
          name: CamelAiToolElicitSchema
          constant:
            type: object
            properties:
              untitledSingle: &untitled {type: string, enum: [option1, option2, option3]}
              titledSingle: {type: string, oneOf: &titled [{const: value1, title: One}, {const: value2, title: Two}]}
              legacyEnum: {type: string, enum: [opt1, opt2], enumNames: [One, Two]}
              untitledMulti: {type: array, items: *untitled}
              titledMulti: {type: array, items: {anyOf: *titled}}
      - to: direct:ask

- from:
    uri: direct:ask
    steps:
      - to: ai-tool:current?operation=elicit
      - setBody: {simple: "Elicitation completed: action=${header.CamelAiToolElicitAction}, content=${body}"}

- from:
    uri: ai-tool:test_input_required_result_elicitation
    parameters: *plain
    steps: &name
      - &form {setHeader: {name: CamelAiToolElicitSchema, constant: {type: object, properties: {name: {type: string}}}}}
      - to: ai-tool:current?operation=elicit&key=user_name
      - setBody: {simple: "Hello, ${body[name]}! (state-ok)"}

- from: {uri: "ai-tool:test_input_required_result_request_state", parameters: *plain, steps: *name}
- from: {uri: "ai-tool:test_input_required_result_tampered_state", parameters: *plain, steps: *name}
- from: {uri: "ai-tool:test_streaming_elicitation", parameters: *plain, steps: *name}

- from:
    uri: ai-tool:test_input_required_result_multi_round
    parameters: *plain
    steps:
      - *form
      - to: ai-tool:current?operation=elicit&key=step1
      - to: ai-tool:current?operation=elicit&key=step2

- from:
    uri: ai-tool:test_input_required_result_capabilities
    parameters: *plain
    steps:
      - doTry:
          steps: *name
          doCatch: [{exception: InteractionUnavailableException, steps: *sampling}]

- from:
    uri: ai-tool:json_schema_2020_12_tool
    parameters:
      <<: *plain
      argSchema:
        $schema: https://json-schema.org/draft/2020-12/schema
        type: object
        $defs:
          address: {$anchor: addressDef, type: object, properties: {street: {type: string}, city: {type: string}}}
        properties: {name: {type: string}, address: {$ref: "#/$defs/address"}}
        allOf: [{anyOf: [{required: [phone]}, {required: [email]}]}]
        if: {required: [name]}
        then: {required: [phone]}
        else: {required: [email]}
        additionalProperties: false

- from:
    uri: ai-tool:test_custom_headers
    parameters:
      <<: *plain
      argSchema: {type: object, properties: {region: {type: string, x-mcp-header: Region}}}

# `run` names the binary, so that this tool can flip a switch as an operator would.
- from:
    uri: ai-tool:test_trigger_tool_change
    parameters: *plain
    steps:
      - to: exec:{{cameleer}}?args=tool enable test_simple_text

- from:
    uri: ai-tool:test_input_required_result_list_roots
    parameters: *plain
    steps:
      - to: ai-tool:current?operation=roots&key=client_roots
      - setBody: {simple: "The first root is ${body[0][uri]}"}

- from:
    uri: ai-resource:text?resourceUri=test://static-text&description=Text
    steps: &text [setBody: {constant: This is the content of the static text resource.}]

- from: {uri: "ai-resource:watched?resourceUri=test://watched-resource&description=Watched", steps: *text}

- from:
    uri: ai-resource:binary?resourceUri=test://static-binary&description=An image&mimeType=image/gif&base64=true
    steps: [setBody: {constant: R0lGODlhAQABAAAAACwAAAAAAQABAAACAkQBADs=}]

- from:
    uri: ai-resource:data
    parameters: {resourceUri: "test://template/{id}/data", description: By id}
    steps: [setBody: {simple: "Data for ID: ${header.id}"}]

- from:
    uri: ai-prompt:test_simple_prompt?description=Simple
    steps: [setBody: {constant: This is a simple prompt for testing.}]

- from:
    uri: ai-prompt:test_prompt_with_arguments?description=Two arguments&argument.arg1.required=true&argument.arg2.required=true
    steps: [setBody: {simple: "arg1='${header.arg1}', arg2='${header.arg2}'"}]

- from:
    uri: ai-prompt:test_prompt_with_embedded_resource?description=A resource&argument.resourceUri.required=true
    steps: [setBody: {constant: [{role: user, content: *resource}, Please process the resource.]}]

- from:
    uri: ai-prompt:test_prompt_with_image?description=An image
    steps: [setBody: {constant: [{role: user, content: *image}, Please analyze the image.]}]

- from: {uri: "ai-prompt:test_input_required_result_prompt?description=It asks", steps: *name}

# Tasks.

- from:
    uri: ai-tool:greet
    parameters: {<<: *plain, parameter.name: string, task: never}
    steps:
      - setBody: {simple: "Hello, ${header.name}!"}

- from:
    uri: ai-tool:slow_compute
    parameters: {<<: *plain, parameter.seconds: integer, parameter.label: string, timeout: 2m, task: always}
    steps:
      - delay: {simple: "${header.seconds}000"}
      - setBody: {simple: "Computed ${header.label}"}

- from:
    uri: ai-tool:failing_job
    parameters: {<<: *plain, task: required}
    steps:
      - throwException: {exceptionType: IllegalStateException, message: It fails}

- from:
    uri: ai-tool:confirm_delete
    parameters: {<<: *plain, parameter.filename: string, task: always}
    steps:
      - setHeader: {name: CamelAiToolElicitSchema, constant: {type: object, properties: {confirm: {type: boolean}}}}
      - to: direct:ask

- from:
    uri: ai-tool:test_tool_with_task
    parameters: *plain
    steps:
      - *form
      - to: ai-tool:current?operation=elicit&key=user_name
      - delay: {constant: 2000}
      - setBody: {simple: "Hello, ${body[name]}!"}
