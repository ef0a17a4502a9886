import sqlite3

import pytest
from shop import make_shop, migrated


@pytest.fixture
def before():
    return make_shop()


@pytest.fixture
def after(before, tmp_path):
    with migrated(before, tmp_path) as database:
        yield database


def test_original_accounts_remain_with_their_referrals(before, after):
    expected = set()
    for id, email, created_at, referred_by in before.customers:
        referrer = before.original.get(referred_by)
        if before.original[id] == id:
            expected.add((id, email, created_at, None if referrer == id else referrer))
    assert set(after.execute("SELECT * FROM customers")) == expected, "wrong accounts or referrals"


def test_orders_move_and_are_otherwise_unchanged(before, after):
    expected = {(id, before.original[customer], *rest) for id, customer, *rest in before.orders}
    assert set(after.execute("SELECT * FROM orders")) == expected, "orders were lost or changed"


def test_subscriptions_move_and_an_opt_out_wins(before, after):
    moved = {(before.original[customer], name, out) for customer, name, out in before.subscriptions}
    expected = {(customer, name, int((customer, name, 1) in moved)) for customer, name, _ in moved}
    assert set(after.execute("SELECT * FROM subscriptions")) == expected, "wrong subscriptions"


def test_an_email_in_another_case_is_rejected(after):
    after.execute("INSERT INTO customers VALUES (900, 'New@example.com', '2025-01-01', NULL)")
    with pytest.raises(sqlite3.IntegrityError):
        after.execute("INSERT INTO customers VALUES (901, 'nEW@example.com', '2025-01-02', NULL)")


def test_the_trigger_and_the_cascade_still_work(before, after):
    assert after.execute("SELECT count(*) FROM orders").fetchone() == (len(before.orders),), (
        "orders were lost"
    )
    after.execute("UPDATE orders SET cents = cents + 1")
    assert not after.execute("SELECT id FROM orders WHERE exported").fetchall(), "export_again is gone"
    after.execute("DELETE FROM customers")
    left = after.execute("SELECT 1 FROM orders UNION SELECT 1 FROM subscriptions").fetchall()
    assert not left, "deleting a customer no longer cascades"
