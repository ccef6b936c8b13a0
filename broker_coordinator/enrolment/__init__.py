"""Who may use the fleet's broker, and for what. `docs/security.md` describes the result."""
