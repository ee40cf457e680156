"""Connects with Paho as Home Assistant or a ThingsBoard gateway does, both of which are built on it.

Usage: paho_client.py homeassistant|thingsboard HOST PORT 4|5 [USER PASSWORD]
"""
import json
import sys
import uuid

import paho.mqtt.client as mqtt

kind, host, port, version, *login = sys.argv[1:]
if kind == "homeassistant":
    client = mqtt.Client(mqtt.base62(uuid.uuid4().int, padding=22), protocol=int(version))
    client.will_set("homeassistant/status", "offline")
else:
    client = mqtt.Client("", protocol=int(version))
if login:
    client.username_pw_set(*login)


def on_connect(_client, _data, _flags, code, _properties=None):
    print("connack", code, flush=True)
    if kind == "homeassistant":
        client.publish("homeassistant/status", "online")
        client.subscribe([("homeassistant/#", 0), ("presence/#", 0)])
    else:
        client.publish("v1/gateway/connect", json.dumps({"device": "meter", "type": "default"}), qos=1)


client.on_connect = on_connect
client.on_message = lambda _client, _data, message: print("message", message.topic, flush=True)
client.connect(host, int(port))
client.loop_start()
sys.stdin.readline()
client.disconnect()
client.loop_stop()
