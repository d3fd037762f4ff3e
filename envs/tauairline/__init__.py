"""TauAirline: customer service for an airline, by tau2-bench's rules."""
