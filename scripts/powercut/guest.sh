# Builds the guest in the working directory, around the binary in $1: vmlinuz, initramfs and disk.
set -eu
PATH=$PATH:/usr/sbin
binary=$1

# The packages are only unpacked. The cloud kernel has ext4 built in, and boots quickly.
kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
apt-get -qq download "$kernel" busybox-static:amd64
for package in ./*.deb; do dpkg-deb -x "$package" debian; done
cp debian/boot/vmlinuz-* vmlinuz

mkdir -p root/bin root/data root/dev root/proc root/lib/modules
cp "$(find debian -type f -path '*/bin/busybox')" "$binary" root/bin/
modules=$(find debian -type d -path '*/lib/modules/*' -prune)
mkdir "root/lib/modules/${modules##*/}"
find "$modules" \( -name 'virtio*.ko*' -o -name '*failover.ko*' \) -exec cp {} "root/lib/modules/${modules##*/}" \;

# Nothing but the forwarded port reaches the guest's network.
cat >root/gateway.toml <<END
listeners = [{address = "0.0.0.0:1883", allow_anonymous = true}]
http.address = ""
storage.path = "/data/rollcall/presence.db"
END

cat >root/init <<END
#!/bin/busybox sh
set -e
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
depmod
modprobe -a virtio_pci virtio_blk virtio_net
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
mount -t ext4 /dev/vda /data
echo "guest: Linux \$(uname -r), \$(grep /data /proc/mounts)"
exec "/bin/${binary##*/}" serve --config /gateway.toml
END
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >initramfs

mke2fs -q -t ext4 -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 disk 256M >/dev/null
