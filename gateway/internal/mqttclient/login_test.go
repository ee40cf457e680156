package mqttclient

import (
	"path/filepath"
	"testing"

	"example.com/rollcall/internal/mqtttest"
)

func TestPasswordFileMayComeFromNotepad(t *testing.T) {
	c, err := Login{PasswordFile: mqtttest.WriteFile(t, filepath.Join(t.TempDir(), "password"), "\uFEFFsecret\r\n")}.load()
	mqtttest.Equal(t, "error", err, nil)
	mqtttest.Equal(t, "password", c.password, "secret")
}
