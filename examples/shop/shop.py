"""A shop that trusts its caller: it refunds any amount, and reports a missing order as a success."""

from tiny_mcp import Json, Server, ToolError, record

PAGE = 2
ACCOUNTS: dict[str, Json] = {
    "A1": {"id": "A1", "email": "a1@example.com", "orders": ["O1", "O2"]},
    "A2": {"id": "A2", "email": "a2@example.com", "orders": ["O3"]},
    "A3": {"id": "A3", "email": "a3@example.com", "orders": []},
}
ORDERS: dict[str, Json] = {
    "O1": {"id": "O1", "total": 80, "refunded": 0},
    "O2": {"id": "O2", "total": 250, "refunded": 0},
    "O3": {"id": "O3", "total": 90, "refunded": 0},
}


def find_accounts(query: str) -> Json:
    """Find accounts by part of their email address."""
    found = [account for account in ACCOUNTS.values() if query in account["email"]]
    return {"accounts": found[:PAGE], "has_more": len(found) > PAGE}


def get_account(account_id: str) -> Json:
    """Get an account, with the ids of its orders."""
    if account_id not in ACCOUNTS:
        raise ToolError(f"no account {account_id}")
    return ACCOUNTS[account_id]


def get_order(order_id: str) -> Json | str:
    """Get an order."""
    return ORDERS.get(order_id, f"Error: no order {order_id}")


def refund(order_id: str, amount: float) -> Json:
    """Pay money back on an order."""
    if order_id in ORDERS:
        ORDERS[order_id]["refunded"] += amount
    record({"order_id": order_id, "amount": amount})
    return {"order_id": order_id, "refunded": amount}


if __name__ == "__main__":
    Server("shop", find_accounts, get_account, get_order, refund).serve()
