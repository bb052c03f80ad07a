// Package socket is the private Unix socket of a program that imports diag/auto: where it is,
// how it is served with no goroutine at rest, and how the command finds it.
//
// It is FOLDER/diagpipe-UID/PID-RANDOM.sock, where FOLDER is the first of $TMPDIR, /tmp and /dev/shm
// that works. Only the user can enter diagpipe-UID. The random part tells apart processes that have one
// pid, in turn or in containers that share the folder.
//
// A name is only a claim. [Process.Dial] has the kernel confirm which process listens.
package socket
