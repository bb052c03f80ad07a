module github.com/diagpipe/diagpipe/contrib/diagzap

go 1.26.0

require (
	github.com/diagpipe/diagpipe v0.0.0-00010101000000-000000000000
	go.uber.org/zap v1.28.0
)

require go.uber.org/multierr v1.10.0 // indirect

// A replace does not reach this module's users. The version required above is lower than
// any commit's, so the go command takes the one that they chose. v0.0.0 would be higher.
replace github.com/diagpipe/diagpipe => ../..
