imports: [desk_tools]

policy:
  max_output: 4000

function_list:
  - calculator
  - name: list_orders
    policy: {timeout: 5, retries: 2, idempotent: true}
  - name: refund
    currency: ${SHOP_CURRENCY:-EUR}
    policy: {rate_limit: 10/m}
