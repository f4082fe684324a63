"""Budgets: their record, where they are declared, and the verdicts on them."""
