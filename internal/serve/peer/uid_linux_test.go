package peer

import (
	"errors"
	"testing"
)

func TestStandInUIDIsNobodys(t *testing.T) {
	const whole, container = "         0          0 4294967295\n", "     65534       1000          1\n"
	for _, c := range []struct {
		peer, own        uint32
		overflow, uidMap string
		wantErr          error
	}{
		{65534, 65534, "65534\n", whole, nil},
		{65534, 65534, "65534\n", container, errUnmapped},
		{65534, 65534, "", "", errUnmapped},
		{4242, 4242, "4242\n", container, errUnmapped},
		{65534, 1000, "65534\n", container, errOtherUser},
		{1000, 1000, "65534\n", container, nil},
		{0, 65534, "65534\n", container, nil},
	} {
		err := judgeUser(c.peer, c.own, func() (uint32, bool) { return parseStandIn(c.overflow, c.uidMap) })
		if !errors.Is(err, c.wantErr) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
