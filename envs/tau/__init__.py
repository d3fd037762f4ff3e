"""What TauRetail and TauAirline share: the conversation, its reward, and the checker's parts."""
