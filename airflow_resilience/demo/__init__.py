"""The demo, and the throwaway servers that it runs on."""
