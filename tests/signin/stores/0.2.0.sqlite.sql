-- A sign-in store as release 0.2.0 wrote it. The clients' ids and tokens are in 0.2.0.json.
CREATE TABLE toa_approvals (
	id TEXT NOT NULL,
	grant_id TEXT NOT NULL,
	digest TEXT NOT NULL,
	question TEXT NOT NULL,
	state TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_approvals" VALUES('c7af5032a209351bc27616c28685fd2a','30400bbc01f4019700bbae915dd73922','a612954579d79cb906059bd429326d0a339dd77f4216846e12aad187bedb43a8','gAAAAABqsTuAe6gSbbhniKueS750YKDXO76m_PJhiCQA2FAPcKZMg4iCbmXbctBBKVQtb0a4M702ViMaOiOz5rEO6OsZsF6o6TI_bWmqgKP4xAoZmngQZxQ3v0JPWfmWm5NAJ-3kvIAH','pending',1790000600.0);
INSERT INTO "toa_approvals" VALUES('e235e469a14c9aa86661d9e20a7c9ea8','30400bbc01f4019700bbae915dd73922','fa1d2f802c3674f8fbbeba53fce0aeac15a5c73b9362c183b1d8e6eb485af20f','gAAAAABqsTuANyCkewW2njniCpTGwhjcIm56oNkFLaoiamPoSG4mLHDC0HmwebreasEL4tsY-UL5pJTZDEQdv-Ff_UID47cFRC0jWpBl3wrv01youuhi0b-w80_vFZzU5HECbLRAEZk-','allowed',1790000600.0);
INSERT INTO "toa_approvals" VALUES('c4979c0644b66f1f2b6c5f8e756134ac','30400bbc01f4019700bbae915dd73922','34144eb4c40612d45edc15526b2910ca56a18982579ded6f6a28fa542ae0572b','gAAAAABqsTuAta7h6dk82ySgX65xZgKee-UPqLZIvgNLKpo3XK8jO9r_w10Z0DTDQRUsntl9JYz0nzCNa2SpLViCzMQcTpsrNRiTMKEJ-ukgwHUEinXY4zMwwmrwVrBlLu8LV8m8HzMY','denied',1790000600.0);
INSERT INTO "toa_approvals" VALUES('421a04edef5f8a9a76ca462aed39b27b','30400bbc01f4019700bbae915dd73922','a350925ea32d0f9218844917c4d6d970ccfa25b750989ad11e0eee91c2e42ee2','gAAAAABqsTuAesAVw3kNHcu6j9B9xBQwNzrNHSjipDVlrcaOLfk5GbaKR95Pe45UTHB9ZcQFB95HKwwmJPZMAYskKva7mSQgP4jGCbmfucbdyQhlTbEMeNy18R27EaYfGLeZZyp8N_cm','used',1790000600.0);
CREATE TABLE toa_clients (
	number INTEGER NOT NULL,
	id TEXT NOT NULL,
	name TEXT NOT NULL,
	redirect_uris TEXT NOT NULL,
	expires_at DOUBLE,
	PRIMARY KEY (number),
	UNIQUE (id)
);
INSERT INTO "toa_clients" VALUES(1,'72529e8cc471e2263f253bb579d9e421','Helper','https://agent.example/callback',NULL);
INSERT INTO "toa_clients" VALUES(2,'bfcf2f4fac9d2d7da551cd804d8951bb','Helper','https://agent.example/callback',NULL);
INSERT INTO "toa_clients" VALUES(3,'bd39ead3232a8cf7c03914d1b77e01df','Helper','https://agent.example/callback',1790604800.0);
CREATE TABLE toa_grants (
	id TEXT NOT NULL,
	subject TEXT NOT NULL,
	resource TEXT NOT NULL,
	client_id TEXT NOT NULL,
	client_name TEXT NOT NULL,
	redirect_uri TEXT NOT NULL,
	code_challenge TEXT NOT NULL,
	scope TEXT NOT NULL,
	is_verified BOOLEAN NOT NULL,
	auth_time BIGINT NOT NULL,
	created_at DOUBLE NOT NULL,
	ends_at DOUBLE NOT NULL,
	generation INTEGER NOT NULL,
	rotated_at DOUBLE NOT NULL,
	salt TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_grants" VALUES('30400bbc01f4019700bbae915dd73922','ann','https://api.example.com/mcp','72529e8cc471e2263f253bb579d9e421','Helper','https://agent.example/callback','HTKDGY_ikazQSpi1SGPxIaTzUVgP3faslOnAioi8zMI','read write',0,1790000000,1790000000.0,1792592000.0,2,1790000000.0,'fdeeddfa21db4f743f1f3a9dab41152b6aa5c6c9a2f916032ec07eb487741604',1792592000.0);
CREATE TABLE toa_nonces (
	hash TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (hash)
);
CREATE TABLE toa_revocations (
	number BIGINT NOT NULL,
	resource TEXT NOT NULL,
	subject TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (number)
);
INSERT INTO "toa_revocations" VALUES(1,'https://api.example.com/mcp','bob',1790003600.0);
CREATE TABLE toa_store (
	format INTEGER NOT NULL,
	revocations BIGINT NOT NULL,
	PRIMARY KEY (format)
);
INSERT INTO "toa_store" VALUES(1,1);
CREATE TABLE toa_tokens (
	hash TEXT NOT NULL,
	grant_id TEXT NOT NULL,
	kind TEXT NOT NULL,
	scope TEXT NOT NULL,
	generation INTEGER NOT NULL,
	issued_at BIGINT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (hash)
);
INSERT INTO "toa_tokens" VALUES('600ca130b15fb7094718c0449ae969b00a90a076abb4e82e7a59b097fe85a28a','30400bbc01f4019700bbae915dd73922','code','',0,1790000000,1792592000.0);
INSERT INTO "toa_tokens" VALUES('3c4c69bee26edb294ff9197b6114f65a911665447d5abc7e2afe111c37d556d3','30400bbc01f4019700bbae915dd73922','access','read write',1,1790000000,1790003600.0);
INSERT INTO "toa_tokens" VALUES('48cd8c844e1265a9b20215d080778df9eb76d5a0773806c7de7a506cdad31885','30400bbc01f4019700bbae915dd73922','refresh','',1,1790000000,1792592000.0);
INSERT INTO "toa_tokens" VALUES('4765d33372d8b3c5426e9041678909f88483d04c69f7dce2759a48888341d622','30400bbc01f4019700bbae915dd73922','access','read write',2,1790000000,1790003600.0);
INSERT INTO "toa_tokens" VALUES('2c7cda797f2fa5c25403b6fd33f89b93786f2c1abc1e11634b6e2e907ec92311','30400bbc01f4019700bbae915dd73922','refresh','',2,1790000000,1792592000.0);
CREATE INDEX ix_toa_clients_expires_at ON toa_clients (expires_at);
CREATE INDEX ix_toa_grants_subject ON toa_grants (subject);
CREATE INDEX ix_toa_grants_expires_at ON toa_grants (expires_at);
CREATE INDEX ix_toa_tokens_expires_at ON toa_tokens (expires_at);
CREATE INDEX ix_toa_tokens_grant_id ON toa_tokens (grant_id);
CREATE INDEX ix_toa_revocations_expires_at ON toa_revocations (expires_at);
CREATE INDEX ix_toa_approvals_grant_id ON toa_approvals (grant_id);
CREATE INDEX ix_toa_approvals_expires_at ON toa_approvals (expires_at);
CREATE INDEX ix_toa_nonces_expires_at ON toa_nonces (expires_at);
