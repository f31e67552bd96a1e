class Routes: pass
