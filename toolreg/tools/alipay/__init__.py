"""Payments and subscriptions through Alipay's gateway."""
