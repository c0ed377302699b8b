product:
  table: products
  key: "product:{id}"
  mode: rewrite
customer:
  table: customers
  key: "customer:{email}"
  mode: rewrite
  format: hash
  exclude: [password_hash]
cart:
  table: cart_items
  key: "cart:{customer_id}:{product_id}"
  mode: rewrite
page:
  table: products
  key: "page:/products/{id}"
  format: opaque
  delete_again_after: off
deal:
  table: deals
  key: "deal:{id}"
  write: behind
  min: {stock: 0}
