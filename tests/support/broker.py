"""Mosquitto, and a subscriber to it."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.support import free_port, wait_for

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")


class Broker:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self.clients = []

    def start(self, more_listeners=""):
        assert MOSQUITTO, "mosquitto is not installed"
        config = self.folder / "mosquitto.conf"
        config.write_text(
            f"per_listener_settings true\nuser {getpass.getuser()}\nset_tcp_nodelay true\n"
            f"max_queued_messages 0\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n{more_listeners}"
        )
        self.process = subprocess.Popen([MOSQUITTO, "-c", config], stderr=subprocess.DEVNULL)
        wait_for(self._listening)
        return self

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def listen(self, topic="#"):
        """Returns a list that fills with paho's messages."""
        messages, subscribed = Messages(), threading.Event()
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_message = lambda _client, _data, message: messages.append(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe(topic, qos=1)
        client.loop_start()
        self.clients.append(client)
        assert subscribed.wait(30)
        return messages

    def stop(self):
        for client in self.clients:
            client.disconnect()
            client.loop_stop()
        self.clients = []
        if self.process:
            self.process.kill()
            self.process.wait()


class Messages(list):
    def first(self):
        return wait_for(lambda: self)[0]

    def on(self, ending):
        """The JSON payloads of one topic."""
        return [json.loads(message.payload) for message in list(self) if message.topic.endswith(ending)]
