module github.com/diagpipe/diagpipe/e2e/libraries

go 1.26.0

require github.com/diagpipe/diagpipe v0.0.0

replace github.com/diagpipe/diagpipe => ../..
