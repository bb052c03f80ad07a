package main

import (
	"strconv"

	"github.com/diagpipe/diagpipe/internal/serve/socket"
)

var psCommand = &command{
	name:    "ps",
	summary: "List your processes that can be named as pid:N",
	details: `They are those that were built with

  import _ "github.com/diagpipe/diagpipe/diag/auto"`,
	examples: []string{""},
	setUp: func(*flags) func(*env, []string) error {
		return func(e *env, args []string) error {
			if len(args) > 0 {
				return usagef("ps takes no argument")
			}
			processes, err := socket.List()
			if err != nil {
				return err
			}
			if len(processes) == 0 {
				e.say(`None of your processes has the socket. A program gets it from import _ "github.com/diagpipe/diagpipe/diag/auto".`)
				return nil
			}
			rows := [][]string{{"PID", "PROGRAM", "SOCKET"}}
			for _, p := range processes {
				rows = append(rows, []string{strconv.Itoa(p.PID), p.Program, p.Socket})
			}
			return e.printTable(rows)
		}
	},
}
