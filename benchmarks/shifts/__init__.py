"""Adaptation on tables that the specs were never written for, beside its peers."""
