"""Campaigns: a ledger of asks and answers that lasts for months."""
