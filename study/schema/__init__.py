"""The stored data model of a study."""
