module github.com/diagpipe/diagpipe

go 1.26.0

require (
	github.com/go-chi/chi/v5 v5.5.0
	github.com/google/pprof v0.0.0-20261118010117-084b33a85f63
	github.com/gorilla/websocket v1.5.3
	golang.org/x/exp v0.0.0-20261121134650-e1094eeca1b5
	golang.org/x/sys v0.50.0
	golang.org/x/text v0.42.0
)
