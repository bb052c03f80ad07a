package ledger

import "testing"

func TestOpen(t *testing.T) { Open("a") }

func TestWithdraw(t *testing.T) {
	t.Run("too much", func(t *testing.T) {
		a := Open("a")
		if a.Withdraw(1) || a.Balance() != 0 {
			t.Fail()
		}
	})
}
