version: v2
lint:
  use:
    - STANDARD
  except:
    # The services are named Bus and Link, and PublishBatch and PublishStream share their messages.
    - SERVICE_SUFFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
